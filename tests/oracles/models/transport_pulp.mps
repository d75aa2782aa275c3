*SENSE:Minimize
NAME          model
ROWS
 N  OBJ
 L  supply_north
 L  supply_south
 G  demand_1
 G  demand_2
 G  demand_10
COLUMNS
    ship_north_1  supply_north   1.000000000000e+00
    ship_north_1  demand_1   1.000000000000e+00
    ship_north_1  OBJ        4.000000000000e+00
    ship_north_10  supply_north   1.000000000000e+00
    ship_north_10  demand_10   1.000000000000e+00
    ship_north_10  OBJ        9.000000000000e+00
    ship_north_2  supply_north   1.000000000000e+00
    ship_north_2  demand_2   1.000000000000e+00
    ship_north_2  OBJ        6.000000000000e+00
    ship_south_1  supply_south   1.000000000000e+00
    ship_south_1  demand_1   1.000000000000e+00
    ship_south_1  OBJ        5.000000000000e+00
    ship_south_10  supply_south   1.000000000000e+00
    ship_south_10  demand_10   1.000000000000e+00
    ship_south_10  OBJ        7.000000000000e+00
    ship_south_2  supply_south   1.000000000000e+00
    ship_south_2  demand_2   1.000000000000e+00
    ship_south_2  OBJ        3.000000000000e+00
RHS
    RHS       supply_north   3.000000000000e+01
    RHS       supply_south   2.500000000000e+01
    RHS       demand_1   1.200000000000e+01
    RHS       demand_2   1.800000000000e+01
    RHS       demand_10   2.000000000000e+01
BOUNDS
ENDATA
