* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MIN
ROWS
 N  total
 G  c_l_protein_
 G  c_l_calcium_
 G  r_l_energy_
 L  r_u_energy_
COLUMNS
     buy(eggs) total 1.5
     buy(eggs) c_l_protein_ 13
     buy(eggs) c_l_calcium_ 54
     buy(eggs) r_l_energy_ 160
     buy(eggs) r_u_energy_ 160
     buy(milk) total 1
     buy(milk) c_l_protein_ 8
     buy(milk) c_l_calcium_ 285
     buy(milk) r_l_energy_ 160
     buy(milk) r_u_energy_ 160
     buy(oats) total 0.5
     buy(oats) c_l_protein_ 4
     buy(oats) c_l_calcium_ 2
     buy(oats) r_l_energy_ 110
     buy(oats) r_u_energy_ 110
RHS
     RHS c_l_protein_ 55
     RHS c_l_calcium_ 800
     RHS r_l_energy_ 2000
     RHS r_u_energy_ 2400
BOUNDS
 LO BOUND buy(eggs) 0
 LO BOUND buy(milk) 0
 LO BOUND buy(oats) 0
ENDATA
