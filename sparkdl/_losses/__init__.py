"""What `sparkdl.losses` offers. It is apart so that `nn`, a lower layer, can offer it too."""
