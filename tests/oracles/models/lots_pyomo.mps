* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MIN
ROWS
 N  total
 E  c_e_balance_1_
 E  c_e_balance_2_
 E  c_e_balance_3_
 L  c_u_open_1_
 L  c_u_open_2_
 L  c_u_open_3_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     make(1) total 3
     make(1) c_e_balance_1_ 1
     make(1) c_u_open_1_ 1
     make(2) total 2
     make(2) c_e_balance_2_ 1
     make(2) c_u_open_2_ 1
     make(3) total 5
     make(3) c_e_balance_3_ 1
     make(3) c_u_open_3_ 1
     stock(1) total 0.5
     stock(1) c_e_balance_1_ -1
     stock(1) c_e_balance_2_ 1
     stock(2) total 0.5
     stock(2) c_e_balance_2_ -1
     stock(2) c_e_balance_3_ 1
     stock(3) total 0.5
     stock(3) c_e_balance_3_ -1
     setup(1) total 25
     setup(1) c_u_open_1_ -60
     setup(2) total 25
     setup(2) c_u_open_2_ -60
     setup(3) total 25
     setup(3) c_u_open_3_ -60
     ONE_VAR_CONSTANT total 100
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_e_balance_1_ 20
     RHS c_e_balance_2_ 0
     RHS c_e_balance_3_ 35
     RHS c_u_open_1_ 0
     RHS c_u_open_2_ 0
     RHS c_u_open_3_ 0
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 LO BOUND make(1) 0
 LO BOUND make(2) 0
 LO BOUND make(3) 0
 LO BOUND stock(1) 0
 LO BOUND stock(2) 0
 LO BOUND stock(3) 0
 BV BOUND setup(1)
 BV BOUND setup(2)
 BV BOUND setup(3)
ENDATA
