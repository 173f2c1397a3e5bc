// The device's cooperative matrices: MM x MK by MK x MN halves, summed in floats. They are loaded from and stored to
// shared arrays of 16-byte words, in which offsets and strides are counted.

#define Left coopmat<float16_t, gl_ScopeSubgroup, MM, MK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, MK, MN, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, MM, MN, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

void subgroup_sync() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}
