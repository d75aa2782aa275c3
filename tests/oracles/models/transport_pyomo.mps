* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MIN
ROWS
 N  total
 L  c_u_supply_north_
 L  c_u_supply_south_
 G  c_l_demand_1_
 G  c_l_demand_2_
 G  c_l_demand_10_
COLUMNS
     ship(north_1) total 4
     ship(north_1) c_u_supply_north_ 1
     ship(north_1) c_l_demand_1_ 1
     ship(north_2) total 6
     ship(north_2) c_u_supply_north_ 1
     ship(north_2) c_l_demand_2_ 1
     ship(north_10) total 9
     ship(north_10) c_u_supply_north_ 1
     ship(north_10) c_l_demand_10_ 1
     ship(south_1) total 5
     ship(south_1) c_u_supply_south_ 1
     ship(south_1) c_l_demand_1_ 1
     ship(south_2) total 3
     ship(south_2) c_u_supply_south_ 1
     ship(south_2) c_l_demand_2_ 1
     ship(south_10) total 7
     ship(south_10) c_u_supply_south_ 1
     ship(south_10) c_l_demand_10_ 1
RHS
     RHS c_u_supply_north_ 30
     RHS c_u_supply_south_ 25
     RHS c_l_demand_1_ 12
     RHS c_l_demand_2_ 18
     RHS c_l_demand_10_ 20
BOUNDS
 LO BOUND ship(north_1) 0
 LO BOUND ship(north_2) 0
 LO BOUND ship(north_10) 0
 LO BOUND ship(south_1) 0
 LO BOUND ship(south_2) 0
 LO BOUND ship(south_10) 0
ENDATA
