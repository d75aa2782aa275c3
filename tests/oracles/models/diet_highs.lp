\ File written by HiGHS .lp file handler
min
 obj: +0.5 c0 +1.5 c1 +1 c2 
st
 protein: +4 c0 +13 c1 +8 c2 >= +55
 calcium: +2 c0 +54 c1 +285 c2 >= +800
 energylo: +110 c0 +160 c1 +160 c2 >= +2000
 energyup: +110 c0 +160 c1 +160 c2 <= +2400
bounds
end
