
void main() {
    // Groups are launched in rows of 32768, since an axis need hold no more than 65535.
    int group = int(gl_WorkGroupID.y * 32768u + gl_WorkGroupID.x);
#if SUBGROUPS
    // The runtime makes subgroups full. Nothing says which invocations share one, so threads go by their lane.
    int thread = int(min(gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID, THREADS - 1u));
#else
    int thread = int(gl_LocalInvocationIndex);
#endif
    if (group < GROUPS) run(group, thread);
    report_overflows();
}
