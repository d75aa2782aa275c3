\ File written by HiGHS .lp file handler
min
 obj: +4 c0 +6 c1 +9 c2 +5 c3 +3 c4 +7 c5 
st
 r0: +1 c0 +1 c1 +1 c2 <= +30
 r1: +1 c3 +1 c4 +1 c5 <= +25
 r2: +1 c0 +1 c3 >= +12
 r3: +1 c1 +1 c4 >= +18
 r4: +1 c2 +1 c5 >= +20
bounds
end
