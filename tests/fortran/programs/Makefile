vpath %.f90 $(SOURCES)
vpath %.F90 $(SOURCES)
vpath %.c $(SOURCES)
FFLAGS = -O2 -DFOLD_ORDER -J modules

mixed: caller.o settings.o solver.o
	$(FC) $^ -o $@

solver.o: settings.o

%.o: %.f90
	mkdir -p modules
	$(FC) $(FFLAGS) -c $< -o $@

%.o: %.F90
	$(FC) $(FFLAGS) -c $< -o $@
