# Like many makefiles, this ignores DESTDIR, installs in lib64, and has a default target that must not be built.
prefix ?= /usr/local
LIBS = -lmiddle

all: driver lib

driver:
	false

lib: libtop.so top

libtop.so: top.c
	$(CC) -march=native -DOFFSET=$(OFFSET) -fPIC -shared -Wl,-soname,$@ -o $@ $< $(LIBS)

top: main.c libtop.so
	$(CC) -o $@ $< -L$(PWD) -ltop -Wl,--disable-new-dtags,-rpath,$(CURDIR)

lib_install: lib
	install -m 700 libtop.so $(prefix)/lib64
	install top $(prefix)/bin
