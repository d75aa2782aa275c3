\ File written by HiGHS .lp file handler
max
 obj: +1 a +2 b -1 c -1 d +0.001 f +3 g +1 h +1 k  -7.5
st
 rlo: -1 a +1 b +1 c >= +2
 rup: -1 a +1 b +1 c <= +9.5
 s: +1 a +1 c >= -7
 t: +1 d +1 f >= -4
 u: +1 b +2 k <= +31
 v: +1 d +1 k <= +20
bounds
 -inf <= a <= -2
 c free
 -3 <= d
 -inf <= f <= 4
 g = 2
 -5 <= h <= -1
 unused <= 3
 z <= 3
bin
gen
 b
 d
 h
 k
 z
semi
end
