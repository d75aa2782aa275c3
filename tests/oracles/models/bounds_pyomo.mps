* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MAX
ROWS
 N  total
 G  r_l_r_
 L  r_u_r_
 G  c_l_s_
 G  r_l_t_
 L  r_u_t_
 L  c_u_u_
 L  c_u_v_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     a total 1
     a r_l_r_ -1
     a r_u_r_ -1
     a c_l_s_ 1
     b total 2
     b r_l_r_ 1
     b r_u_r_ 1
     b c_u_u_ 1
     c total -1
     c r_l_r_ 1
     c r_u_r_ 1
     c c_l_s_ 1
     d total -1
     d r_l_t_ 1
     d r_u_t_ 1
     d c_u_v_ 1
     f total 0.001
     f r_l_t_ 1
     f r_u_t_ 1
     g total 3
     h total 1
     k total 1
     k c_u_u_ 2
     k c_u_v_ 1
     ONE_VAR_CONSTANT total -7.5
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS r_l_r_ 2
     RHS r_u_r_ 9.5
     RHS c_l_s_ -7
     RHS r_l_t_ -4
     RHS r_u_t_ 1e+30
     RHS c_u_u_ 31
     RHS c_u_v_ 20
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 MI BOUND a
 UP BOUND a -2
 LI BOUND b 0
 UI BOUND b 10E20
 FR BOUND c
 LI BOUND d -3
 UI BOUND d 1e+30
 LO BOUND f -1e+100
 UP BOUND f 4
 LO BOUND g 2
 UP BOUND g 2
 LI BOUND h -5
 UI BOUND h -1
 LI BOUND k 0
 UI BOUND k 10E20
ENDATA
