\* Source Pyomo model name=unknown *\

min 
total:
+4 ship(north_1)
+6 ship(north_2)
+9 ship(north_10)
+5 ship(south_1)
+3 ship(south_2)
+7 ship(south_10)

s.t.

c_u_supply_north_:
+1 ship(north_1)
+1 ship(north_2)
+1 ship(north_10)
<= 30

c_u_supply_south_:
+1 ship(south_1)
+1 ship(south_2)
+1 ship(south_10)
<= 25

c_l_demand_1_:
+1 ship(north_1)
+1 ship(south_1)
>= 12

c_l_demand_2_:
+1 ship(north_2)
+1 ship(south_2)
>= 18

c_l_demand_10_:
+1 ship(north_10)
+1 ship(south_10)
>= 20

bounds
   0 <= ship(north_1) <= +inf
   0 <= ship(north_2) <= +inf
   0 <= ship(north_10) <= +inf
   0 <= ship(south_1) <= +inf
   0 <= ship(south_2) <= +inf
   0 <= ship(south_10) <= +inf
end
