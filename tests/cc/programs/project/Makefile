CFLAGS = -O2 -Wall -Werror -fPIC -MMD -MP

app: main.o libstatic.a libshared.so
	$(CC) main.o -L. -lstatic -lshared '-Wl,-rpath,$$ORIGIN' -o $@

libstatic.a: static.o
	$(AR) rcs $@ $^

libshared.so: shared.o counter.o
	$(CC) -shared -Wl,--no-undefined $^ -o $@

-include $(wildcard *.d)
