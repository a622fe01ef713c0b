# Adapts lowdown's output to the conventions of man-pages(7).

# Pages are neither justified nor hyphenated, so that a name or a path is never broken.
/^\.TH /a\
.nr HY 0\
.ds AD l\
.nh\
.ad l

# Literal text is bold: a terminal has no other fixed-width font.
s/\\fC/\\fB/g
s/\\f(C[RB]/\\fB/g

# A dash can be copied into a shell, and searched for.
/^\./!s/\\\{0,1\}-/\\-/g

s/^\.EX$/.RS 4\
.EX/
s/^\.EE$/.EE\
.RE/
