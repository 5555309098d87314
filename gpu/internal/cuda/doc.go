// Package cuda runs the kernels on an NVIDIA card. It needs the build tag cuda.
package cuda
