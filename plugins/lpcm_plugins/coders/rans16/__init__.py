"""The default preset's coder, for *narrow* planes: large ones whose values nearly all fit 16 bits (spec/rans16.md).

Sixteen lanes fill a register, and every phase runs on vectors, the entropy coder too.

choice   decides whether a plane is narrow, and how it is predicted
head     stores that
planes   takes a plane through the steps below, both ways, and lists the few values that do not fit
passes   walks an image or a list
filter   predicts each value with a sign-sign LMS filter, and gives it a context
tokens   splits a residual into a token and raw bits
states   puts both into rANS states
"""
