AC_INIT([base], [1.2])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT
PKG_CHECK_MODULES([ZLIB], [zlib])
AC_DEFINE_UNQUOTED([BUILT], ["$(date) by $USER on $(hostname), $(uname -a)"], [When and where it was built])
AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
