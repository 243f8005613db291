"""The front end that the built-in coders share: from a plane to tokens, and back (spec/coders.md).

wavefront   skews an image so that all its rows can advance together
tuning      chooses from a sample how a plane is predicted
walk        begins and ends each step of the filter, for either way
nlms        predicts each value from its neighbours, and gives it a context
residuals   walks an image with that filter, both ways
tokens      splits a residual into a token, for an entropy coder, and raw bits
sources     gives a decoder its tokens
masks       codes flags, which need none of the above
"""
