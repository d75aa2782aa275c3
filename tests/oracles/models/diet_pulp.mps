*SENSE:Minimize
NAME          model
ROWS
 N  OBJ
 G  protein
 G  calcium
 G  energy
 L  energy_most
COLUMNS
    buy_eggs  protein    1.300000000000e+01
    buy_eggs  calcium    5.400000000000e+01
    buy_eggs  energy     1.600000000000e+02
    buy_eggs  energy_most   1.600000000000e+02
    buy_eggs  OBJ        1.500000000000e+00
    buy_milk  protein    8.000000000000e+00
    buy_milk  calcium    2.850000000000e+02
    buy_milk  energy     1.600000000000e+02
    buy_milk  energy_most   1.600000000000e+02
    buy_milk  OBJ        1.000000000000e+00
    buy_oats  protein    4.000000000000e+00
    buy_oats  calcium    2.000000000000e+00
    buy_oats  energy     1.100000000000e+02
    buy_oats  energy_most   1.100000000000e+02
    buy_oats  OBJ        5.000000000000e-01
RHS
    RHS       protein    5.500000000000e+01
    RHS       calcium    8.000000000000e+02
    RHS       energy     2.000000000000e+03
    RHS       energy_most   2.400000000000e+03
BOUNDS
ENDATA
