NAME model
OBJSENSE MAX
ROWS
 N  OBJ
 E  r       
 G  s       
 G  t       
 L  u       
 L  v       
COLUMNS
    a         OBJ       1
    a         r         -1
    a         s         1
    MARKER    'MARKER'                 'INTORG'
    b         OBJ       2
    b         r         1
    b         u         1
    MARKER    'MARKER'                 'INTEND'
    c         OBJ       -1
    c         r         1
    c         s         1
    MARKER    'MARKER'                 'INTORG'
    d         OBJ       -1
    d         t         1
    d         v         1
    MARKER    'MARKER'                 'INTEND'
    f         OBJ       0.001
    f         t         1
    g         OBJ       3
    MARKER    'MARKER'                 'INTORG'
    h         OBJ       1
    MARKER    'MARKER'                 'INTEND'
    unused    OBJ       0
    MARKER    'MARKER'                 'INTORG'
    k         OBJ       1
    k         u         2
    k         v         1
    z         OBJ       0
    MARKER    'MARKER'                 'INTEND'
    Rgr       r         1
RHS
    RHS1      OBJ       7.5
    RHS1      r         9.5
    RHS1      s         -7
    RHS1      t         -4
    RHS1      u         31
    RHS1      v         20
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 MI BND1      a       
 UP BND1      a         -2
 LI BND1      b         0
 FR BND1      c       
 LI BND1      d         -3
 MI BND1      f       
 UP BND1      f         4
 FX BND1      g         2
 LO BND1      h         -5
 UP BND1      h         -1
 UP BND1      unused    3
 LI BND1      k         0
 UP BND1      z         3
 UP BND1      Rgr       7.5
ENDATA
