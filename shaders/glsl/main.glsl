
void main() {
    // Groups are launched in rows of 32768, since an axis need hold no more than 65535.
    int group = int(gl_WorkGroupID.y * 32768u + gl_WorkGroupID.x);
    if (group < GROUPS) run(group, int(gl_LocalInvocationIndex));
}
