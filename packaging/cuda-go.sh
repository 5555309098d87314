#!/bin/sh
# Runs go with the compiler flags that the Makefile gives a CUDA build.
set -e
eval "$(make -s --no-print-directory --eval='cuda-go: ; $(info $(CUDA_GO))' cuda-go)" '"$@"'
