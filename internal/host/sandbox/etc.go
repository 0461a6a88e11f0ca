package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"stackbuild/internal/base/textfile"
)

const hostLookupTimeout = 2 * time.Second

// etcFiles returns the files, by their paths in the image, that make the user and the host's network known in it.
func etcFiles(rootFS, etcDir, homeDir string) map[string][]byte {
	userName := "user"
	if current, err := user.Current(); err == nil {
		userName = current.Username
	}
	passwdEntry := fmt.Appendf(nil, "%s:x:%d:%d::%s:/bin/sh\n", userName, os.Geteuid(), os.Getegid(), homeDir)
	groupEntry := fmt.Appendf(nil, "%s:x:%d:\n", userName, os.Getegid())
	// A host without this file gives the image an empty one.
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")

	passwd := filepath.Join(etcDir, "passwd")
	group := filepath.Join(etcDir, "group")
	return map[string][]byte{
		passwd:                               append(passwdEntry, textfile.ReadInRoot(rootFS, passwd)...),
		group:                                append(groupEntry, textfile.ReadInRoot(rootFS, group)...),
		filepath.Join(etcDir, "hosts"):       hostsFile(),
		filepath.Join(etcDir, "resolv.conf"): resolvConf,
	}
}

// hostsFile returns the host's /etc/hosts. If the host's own name does not resolve, which makes Gloo crash,
// it adds a line for it.
func hostsFile() []byte {
	hosts, _ := os.ReadFile("/etc/hosts")
	hostname, err := os.Hostname()
	if err != nil || resolves(hostname) {
		return hosts
	}
	return fmt.Appendf(hosts, "\n127.0.0.1 %s\n", hostname)
}

func resolves(hostname string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), hostLookupTimeout)
	defer cancel()
	_, err := net.DefaultResolver.LookupHost(ctx, hostname)
	return err == nil
}
