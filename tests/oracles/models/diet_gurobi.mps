NAME model
ROWS
 N  OBJ
 G  protein 
 G  calcium 
 E  energy  
COLUMNS
    buy[oats]  OBJ       0.5
    buy[oats]  protein   4
    buy[oats]  calcium   2
    buy[oats]  energy    110
    buy[eggs]  OBJ       1.5
    buy[eggs]  protein   13
    buy[eggs]  calcium   54
    buy[eggs]  energy    160
    buy[milk]  OBJ       1
    buy[milk]  protein   8
    buy[milk]  calcium   285
    buy[milk]  energy    160
    Rgenergy  energy    1
RHS
    RHS1      protein   55
    RHS1      calcium   800
    RHS1      energy    2400
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 UP BND1      Rgenergy  400
ENDATA
