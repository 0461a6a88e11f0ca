lib_LTLIBRARIES = libbase.la
libbase_la_SOURCES = base.c
libbase_la_LIBADD = $(ZLIB_LIBS)
include_HEADERS = base.h
