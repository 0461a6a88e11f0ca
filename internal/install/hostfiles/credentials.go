package hostfiles

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// credentialPaths are the ends of the paths at which well-known tools keep passwords, tokens and private keys.
var credentialPaths = []string{
	".aws/credentials", ".azure/accessTokens.json", ".azure/msal_token_cache.json", ".boto", ".databrickscfg",
	".docker/config.json", ".dockercfg", ".git-credentials", ".kube/config", ".netrc", ".pgpass", ".pypirc", ".s3cfg",
	".vault-token", "_netrc", "application_default_credentials.json", "containers/auth.json", "gh/hosts.yml",
	"huggingface/stored_tokens", "huggingface/token", ".huggingface/token", "id_dsa", "id_ecdsa", "id_ecdsa_sk",
	"id_ed25519", "id_ed25519_sk", "id_rsa", "kaggle.json", "rclone.conf", "cosign.key",
}

var (
	// keyStoreName matches binary key stores, and Kerberos's keys and tickets.
	keyStoreName = regexp.MustCompile(`\.(p12|pfx|keytab)$|^krb5cc_`)
	dotenvName   = regexp.MustCompile(`^\.env(\..+)?$`)
	// dotenvSample matches the copies of a .env that are meant to be shared.
	dotenvSample = regexp.MustCompile(`\.(defaults?|dist|example|sample|template)$`)
	// privateKey matches a PEM or PuTTY key, or a Google service account's, but not source code that quotes one.
	privateKey = regexp.MustCompile(`(?s)^\s*((Bag Attributes|-----BEGIN ).*)?-----BEGIN [A-Z0-9 ]*PRIVATE KEY` +
		`|^PuTTY-User-Key-File-|^\s*\{.*"private_key"\s*:\s*"-----BEGIN`)
	npmToken = regexp.MustCompile(`(?m)_(auth|authToken|password)\s*=\s*[^\s$]`)
)

// maxKeyFileSize allows for a chain of certificates before a key.
const maxKeyFileSize = 64 << 10

// isCredential goes by a file's name in the copy and on the host, which differ for a link, and by its content.
func isCredential(f file, content *io.SectionReader) bool {
	if content.Size() == 0 {
		return false
	}
	if hasCredentialName("/"+f.relative) || hasCredentialName(f.host) {
		return true
	}
	if content.Size() > maxKeyFileSize {
		return false
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return true
	}
	if path.Base(f.relative) == ".npmrc" {
		return npmToken.Match(data)
	}
	mayBeKey := bytes.Contains(data, []byte("PRIVATE KEY")) || bytes.HasPrefix(data, []byte("PuTTY"))
	return mayBeKey && privateKey.Match(data)
}

func hasCredentialName(absolute string) bool {
	name := path.Base(absolute)
	if keyStoreName.MatchString(name) || dotenvName.MatchString(name) && !dotenvSample.MatchString(name) {
		return true
	}
	return slices.ContainsFunc(credentialPaths, func(end string) bool { return strings.HasSuffix(absolute, "/"+end) })
}

func credentialsError(files []string) error {
	const shown = 10
	var quoted []string
	for _, name := range files[:min(len(files), shown)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	list := "[" + strings.Join(quoted, ", ") + "]"
	if len(files) > shown {
		list += fmt.Sprintf(" and %d more", len(files)-shown)
	}
	return fmt.Errorf("it holds what looks like credentials, which anyone who has the image could read: %s; "+
		"list them in .gitignore or .dockerignore, or if they are meant to be published, name each in include", list)
}
