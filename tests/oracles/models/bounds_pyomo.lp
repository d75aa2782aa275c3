\* Source Pyomo model name=unknown *\

max 
total:
-7.5 ONE_VAR_CONSTANT
+1 a
+2 b
-1 c
-1 d
+0.001 f
+3 g
+1 h
+1 k

s.t.

r_l_r_:
-1 a
+1 b
+1 c
>= 2

r_u_r_:
-1 a
+1 b
+1 c
<= 9.5

c_l_s_:
+1 a
+1 c
>= -7

r_l_t_:
+1 d
+1 f
>= -4

r_u_t_:
+1 d
+1 f
<= 1e+30

c_u_u_:
+1 b
+2 k
<= 31

c_u_v_:
+1 d
+1 k
<= 20

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   -inf <= a <= -2
   0 <= b <= +inf
   -inf <= c <= +inf
   -3 <= d <= 1e+30
   -1e+100 <= f <= 4
   2 <= g <= 2
   -5 <= h <= -1
   0 <= k <= +inf
general
  b
  d
  h
  k
end
