\* model *\
Maximize
OBJ: a + 2 b - c - d + 0.001 f + 3 g + h + k
Subject To
r: - a + b + c >= 2
r_most: - a + b + c <= 9.5
s: a + c >= -7
t: d + f >= -4
t_most: d + f <= 1e+30
u: b + 2 k <= 31
v: d + k <= 20
Bounds
 -inf <= a <= -2
 0 <= b
 c free
 -3 <= d <= 1e+30
 -1e+100 <= f <= 4
 g = 2
 -5 <= h <= -1
 0 <= k
Generals
b
d
h
k
End
