*SENSE:Maximize
NAME          model
ROWS
 N  OBJ
 G  r
 L  r_most
 G  s
 G  t
 L  t_most
 L  u
 L  v
COLUMNS
    a         r         -1.000000000000e+00
    a         r_most    -1.000000000000e+00
    a         s          1.000000000000e+00
    a         OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    b         r          1.000000000000e+00
    b         r_most     1.000000000000e+00
    b         u          1.000000000000e+00
    b         OBJ        2.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    c         r          1.000000000000e+00
    c         r_most     1.000000000000e+00
    c         s          1.000000000000e+00
    c         OBJ       -1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    d         t          1.000000000000e+00
    d         t_most     1.000000000000e+00
    d         v          1.000000000000e+00
    d         OBJ       -1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    f         t          1.000000000000e+00
    f         t_most     1.000000000000e+00
    f         OBJ        1.000000000000e-03
    g         OBJ        3.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    h         OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    k         u          2.000000000000e+00
    k         v          1.000000000000e+00
    k         OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTEND'
RHS
    RHS       r          2.000000000000e+00
    RHS       r_most     9.500000000000e+00
    RHS       s         -7.000000000000e+00
    RHS       t         -4.000000000000e+00
    RHS       t_most     1.000000000000e+30
    RHS       u          3.100000000000e+01
    RHS       v          2.000000000000e+01
BOUNDS
 MI BND       a       
 UP BND       a         -2.000000000000e+00
 LO BND       b          0.000000000000e+00
 FR BND       c       
 LO BND       d         -3.000000000000e+00
 UP BND       d          1.000000000000e+30
 LO BND       f         -1.000000000000e+100
 UP BND       f          4.000000000000e+00
 FX BND       g          2.000000000000e+00
 LO BND       h         -5.000000000000e+00
 UP BND       h         -1.000000000000e+00
 LO BND       k          0.000000000000e+00
ENDATA
