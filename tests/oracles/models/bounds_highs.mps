NAME        
OBJSENSE
  MAX
ROWS
 N  Obj     
 L  r       
 G  s       
 G  t       
 L  u       
 L  v       
COLUMNS
    a         Obj       1
    a         r         -1
    a         s         1
    MARK0000  'MARKER'                 'INTORG'
    b         Obj       2
    b         r         1
    b         u         1
    MARK0001  'MARKER'                 'INTEND'
    c         Obj       -1
    c         r         1
    c         s         1
    MARK0002  'MARKER'                 'INTORG'
    d         Obj       -1
    d         t         1
    d         v         1
    MARK0003  'MARKER'                 'INTEND'
    f         Obj       0.001
    f         t         1
    g         Obj       3
    MARK0004  'MARKER'                 'INTORG'
    h         Obj       1
    MARK0005  'MARKER'                 'INTEND'
    unused    Obj       0
    MARK0006  'MARKER'                 'INTORG'
    k         Obj       1
    k         u         2
    k         v         1
    z         Obj       0
    MARK0007  'MARKER'                 'INTEND'
RHS
    RHS_V     Obj       7.5
    RHS_V     r         9.5
    RHS_V     s         -7
    RHS_V     t         -4
    RHS_V     u         31
    RHS_V     v         20
RANGES
    RANGE     r         7.5
BOUNDS
 MI BOUND     a       
 UP BOUND     a         -2
 LI BOUND     b         0
 FR BOUND     c       
 LI BOUND     d         -3
 MI BOUND     f       
 UP BOUND     f         4
 FX BOUND     g         2
 LI BOUND     h         -5
 UI BOUND     h         -1
 UP BOUND     unused    3
 LI BOUND     k         0
 UI BOUND     z         3
ENDATA
