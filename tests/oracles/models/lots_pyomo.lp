\* Source Pyomo model name=unknown *\

min 
total:
+100 ONE_VAR_CONSTANT
+3 make(1)
+2 make(2)
+5 make(3)
+0.5 stock(1)
+0.5 stock(2)
+0.5 stock(3)
+25 setup(1)
+25 setup(2)
+25 setup(3)

s.t.

c_e_balance_1_:
+1 make(1)
-1 stock(1)
= 20

c_e_balance_2_:
+1 make(2)
+1 stock(1)
-1 stock(2)
= 0

c_e_balance_3_:
+1 make(3)
+1 stock(2)
-1 stock(3)
= 35

c_u_open_1_:
+1 make(1)
-60 setup(1)
<= 0

c_u_open_2_:
+1 make(2)
-60 setup(2)
<= 0

c_u_open_3_:
+1 make(3)
-60 setup(3)
<= 0

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   0 <= make(1) <= +inf
   0 <= make(2) <= +inf
   0 <= make(3) <= +inf
   0 <= stock(1) <= +inf
   0 <= stock(2) <= +inf
   0 <= stock(3) <= +inf
   0 <= setup(1) <= 1
   0 <= setup(2) <= 1
   0 <= setup(3) <= 1
binary
  setup(1)
  setup(2)
  setup(3)
end
