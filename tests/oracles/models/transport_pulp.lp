\* model *\
Minimize
OBJ: 4 ship_north_1 + 9 ship_north_10 + 6 ship_north_2 + 5 ship_south_1
 + 7 ship_south_10 + 3 ship_south_2
Subject To
demand_1: ship_north_1 + ship_south_1 >= 12
demand_10: ship_north_10 + ship_south_10 >= 20
demand_2: ship_north_2 + ship_south_2 >= 18
supply_north: ship_north_1 + ship_north_10 + ship_north_2 <= 30
supply_south: ship_south_1 + ship_south_10 + ship_south_2 <= 25
End
