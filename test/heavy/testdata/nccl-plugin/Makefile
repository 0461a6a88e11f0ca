prefix ?= /usr/local
INTERFACE ?= 4
OWNER ?= image

libnccl-net.so: plugin.c
	$(CC) $(CFLAGS) -DINTERFACE=ncclNetPlugin_v$(INTERFACE) -DOWNER=\"$(OWNER)\" -fPIC -shared -o $@ $< \
		$(LDFLAGS) -l:libfabric.so.1 -ldl

install: libnccl-net.so
	install -D libnccl-net.so $(prefix)/lib/libnccl-net.so
