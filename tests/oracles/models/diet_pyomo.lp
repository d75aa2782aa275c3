\* Source Pyomo model name=unknown *\

min 
total:
+0.5 buy(oats)
+1.5 buy(eggs)
+1 buy(milk)

s.t.

c_l_protein_:
+4 buy(oats)
+13 buy(eggs)
+8 buy(milk)
>= 55

c_l_calcium_:
+2 buy(oats)
+54 buy(eggs)
+285 buy(milk)
>= 800

r_l_energy_:
+110 buy(oats)
+160 buy(eggs)
+160 buy(milk)
>= 2000

r_u_energy_:
+110 buy(oats)
+160 buy(eggs)
+160 buy(milk)
<= 2400

bounds
   0 <= buy(oats) <= +inf
   0 <= buy(eggs) <= +inf
   0 <= buy(milk) <= +inf
end
