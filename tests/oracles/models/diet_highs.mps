NAME        diet_highs
ROWS
 N  Obj     
 G  protein 
 G  calcium 
 L  energy  
COLUMNS
    buy[oats]  Obj       0.5
    buy[oats]  protein   4
    buy[oats]  calcium   2
    buy[oats]  energy    110
    buy[eggs]  Obj       1.5
    buy[eggs]  protein   13
    buy[eggs]  calcium   54
    buy[eggs]  energy    160
    buy[milk]  Obj       1
    buy[milk]  protein   8
    buy[milk]  calcium   285
    buy[milk]  energy    160
RHS
    RHS_V     protein   55
    RHS_V     calcium   800
    RHS_V     energy    2400
RANGES
    RANGE     energy    400
ENDATA
