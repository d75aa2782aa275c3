\ File written by HiGHS .lp file handler
min
 obj: +3 c0 +2 c1 +5 c2 +0.5 c3 +0.5 c4 +0.5 c5 +25 c6 +25 c7 +25 c8  +100
st
 r0: +1 c0 -1 c3 = +20
 r1: +1 c1 +1 c3 -1 c4 = +0
 r2: +1 c2 +1 c4 -1 c5 = +35
 r3: +1 c0 -60 c6 <= +0
 r4: +1 c1 -60 c7 <= +0
 r5: +1 c2 -60 c8 <= +0
bounds
 c6 <= 1
 c7 <= 1
 c8 <= 1
bin
 c6
 c7
 c8
gen
semi
end
