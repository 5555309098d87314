// The kernels of TFHE. `make ptx` compiles this file into torus.ptx, from which the
// driver loads one kernel at a time; so none may call a function that is not inlined.
#include "rotation.cuh"
#include "samples.cuh"

// These follow backend.RotationKinds.
typedef Kind<SmallRotor, 9, 1, 30, 3, 2, 8, true> Gate;
typedef Kind<NarrowRotor, 11, 1, 50, 1, 1, 22, true> Int4;
typedef Kind<NarrowRotor, 11, 1, 50, 1, 2, 15, true> Lut;
typedef Kind<WideRotor, 12, 2, 53, 1, 2, 34, false> Squash;

// Rotations in torus.go lists the same plans. The last figure is how many blocks
// must fit a multiprocessor's registers.
ROTATION(rotate_gate_g1_w24_b1, Gate, 1, 1, 24, false, 1)
ROTATION(rotate_gate_g2_w6_b2, Gate, 1, 2, 6, false, 2)
ROTATION(rotate_int4_g1_w12_b1, Int4, 1, 1, 12, false, 1)
ROTATION(rotate_lut_g1_w8_b1_roomy, Lut, 1, 1, 8, true, 1)
ROTATION(rotate_squash_g1_w1_b1_roomy, Squash, 1, 1, 1, true, 1)
