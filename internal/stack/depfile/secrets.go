package depfile

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	variablePattern = regexp.MustCompile(`\$\{([A-Z0-9_]+)\}`)
	userInfoPattern = regexp.MustCompile(`://[^/\s]*@`)
	secretName      = regexp.MustCompile(
		`(?i)token($|[^a-z])|secret|passw|credential|(^|[_.-])(pat|pass|key|auth)($|[_-])`)
)

// IsSecretName reports whether a variable is named like one that holds a credential.
func IsSecretName(name string) bool { return secretName.MatchString(name) }

// IsCredentialVariable is stricter than [IsSecretName], for where a mistake loses a setting such as HF_TOKEN_PATH.
func IsCredentialVariable(name string) bool {
	return IsSecretName(name[strings.LastIndexByte(name, '_')+1:])
}

// UserInfoIn returns the parts of the URLs in a text that come before their hosts.
func UserInfoIn(text string) string { return strings.Join(userInfoPattern.FindAllString(text, -1), "") }

// expandVariables replaces each ${NAME} with the value of that environment variable.
func (r *Reader) expandVariables(text string) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	userInfo := UserInfoIn(text)
	var err error
	expanded := variablePattern.ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.Trim(reference, "${}")
		value := os.Getenv(name)
		if value == "" {
			err = fmt.Errorf("the environment variable %s is not set; set it, as you would for pip", name)
		} else if IsSecretName(name) || strings.Contains(userInfo, reference) {
			r.Secrets[name] = value
		}
		return value
	})
	return expanded, err
}
