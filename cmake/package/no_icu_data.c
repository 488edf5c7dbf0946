/* ICU takes this for a package that it cannot read, and so reports each table as missing. */
__attribute__((visibility("default"), aligned(16))) const char ICU_DATA[64] = {0};
