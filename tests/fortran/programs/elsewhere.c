/* What unsafe.f90 cannot see. */
extern int _QMstateEbumped;

void increment_(int *n) { ++*n; }

void bump_(void) { _QMstateEbumped++; }
