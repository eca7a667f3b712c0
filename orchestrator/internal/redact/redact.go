// Package redact takes credentials out of text that is stored or handed to others.
package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Mark stands where something was taken out.
const Mark = "REDACTED"

var (
	// urlPattern also matches a URL whose slashes JSON has escaped. A password may hold a single
	// quote, so only other quotes end a URL.
	urlPattern = regexp.MustCompile("(:\\\\?/\\\\?/)([^\\s\"<>`]*[^\\s\"<>`\\\\'.,:;)\\]}])")
	// brokenUserinfo has a password with a character that would end the URL, such as a space.
	brokenUserinfo = regexp.MustCompile(`(https?://)[^\s/@:\[]+:\d*[^\d\s/@"':.,;)\]}][^\s@]*[ "<>\x60][^@\r\n]*@`)
	hostAndPort    = regexp.MustCompile(`^(\[[^\]]*\]|[^:]*)(:\d*)?$`)
	digestStart    = regexp.MustCompile(`^@sha\d+:`)
)

// URLs replaces the user, the password, the query and the fragment of every URL in the text.
// Queries go whole, because each kind of server signs them under other names.
func URLs(text string) string {
	if !strings.Contains(text, "://") && !strings.Contains(text, `:\/\/`) {
		return text
	}
	if strings.Contains(text, "@") {
		text = brokenUserinfo.ReplaceAllString(text, "${1}"+Mark+"@")
	}
	return urlPattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := urlPattern.FindStringSubmatch(match)
		return parts[1] + afterScheme(parts[2])
	})
}

// afterScheme does not parse the URL, since people leave "/", "?", "#" and "@" in passwords
// unescaped, and the error about such a URL is just what a log holds.
func afterScheme(rest string) string {
	location, query := rest, ""
	if at := strings.IndexAny(rest, "?#"); at >= 0 {
		location, query = rest[:at], rest[at:]
	}
	authority, _, _ := strings.Cut(location, "/")
	if strings.Contains(query, "@") && !hostAndPort.MatchString(authority) {
		return Mark // It cannot be told where the password ends.
	}
	for at := strings.LastIndexByte(location, '@'); at >= 0; at = strings.LastIndexByte(location[:at], '@') {
		if isUserinfo := at < len(authority) || strings.Contains(location[:at], ":"); isUserinfo && !digestStart.MatchString(location[at:]) {
			location = Mark + location[at:]
			break
		}
	}
	if query != "" {
		return location + query[:1] + Mark
	}
	return location
}

const (
	// plainWords are followed by a secret even in the middle of a sentence. The other secretWords
	// often come before the cause of an error, as in "could not read the secret: timeout".
	plainWords  = `password|passwd|passphrase|[-_]pass|token|(?:secret|access|api|private)[-_]?key|key-data`
	secretWords = plainWords + `|secret|credentials?|creds|signature`
)

var secretName = regexp.MustCompile(`(?i)(` + secretWords + `)$`)

// IsSecretName reports whether a field or a variable of this name is likely to hold a credential.
func IsSecretName(name string) bool { return secretName.MatchString(name) }

// rule replaces what its pattern matches after the first group. Patterns
// are slow on a long log, so a line is searched only if it has one of the hints.
type rule struct {
	hints   []string
	pattern *regexp.Regexp
}

// value is one word, or a string in the quotes of JSON or of a shell's trace, which may lack its end.
const value = `(?:` + Mark + `\b|\\"[^"]*"|"(?:\\.|[^"\\])*"|\$?(?:'[^']*'(?:\\')*)+|[^\s"']+|["'][^\r\n]+)`

var (
	secretHints = []string{"pass", "token", "secret", "key", "cred", "sig", "auth"}
	rules       = []rule{
		{[]string{"authorization"}, regexp.MustCompile(`(?i)(authorization\\?"?[:=]\s*\[?\\?"?)[^"'\r\n]+`)},
		{[]string{"bearer "}, regexp.MustCompile(`(?i)(\bbearer )[\w.~+/=-]{12,}`)},
		{[]string{"eyj"}, regexp.MustCompile(`()\beyJ[\w-]+\.[\w-]+\.[\w-]*`)},
		{[]string{"curl"}, regexp.MustCompile(`(\s(?:-[a-zA-Z]*[uU]|--user|--proxy-user)[ =])` + value)},
		// A value in YAML goes on to the end of its line.
		{secretHints, regexp.MustCompile(`(?i)^([ \t-]*[\w.-]*(?:` + secretWords + `):[ \t]+)[^\r\n]+`)},
		{secretHints, regexp.MustCompile(`(?i)((?:` + secretWords + `|\bsig|\bauth)(?:=| = |\\?["']:\s*)|--[\w-]*(?:` + secretWords + `) +|(?:` + plainWords + `): *)` + value)},
	}
	// bareUserinfo is "user:password@host" with no scheme, as proxies are often given.
	bareUserinfo = regexp.MustCompile(`[\w.%-]+:[^\s:@/"']+(@(?:sha\d+:)?)`)
	// privateKey takes only the Base64 of a key that has no end, so that the rest of a log stays.
	privateKey = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?:-?[^-])*-----END [A-Z ]*PRIVATE KEY-----|(?:(?:\s|\\n)+[\w+/=]{16,})*)`)
	// keyEnd is what a log's last lines hold of a key.
	keyEnd = regexp.MustCompile(`(?m)(?:^[ \t]*[\w+/=]+\r?\n)+[ \t]*-----END [A-Z ]*PRIVATE KEY-----`)
	// secretBlock starts a value in YAML that is on the lines below, which are indented further.
	secretBlock = regexp.MustCompile(`(?i)^([ -]*)[\w.-]*(?:` + secretWords + `): [|>][-+]?\s*$`)
	colour      = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)
)

// Text is URLs, and also replaces private keys, tokens and the values of names such as
// "password". It cannot know a secret that stands alone. It drops a terminal's colour codes, because
// loggers put them between a name and its value.
func Text(text string) string {
	if strings.Contains(text, "\x1b[") {
		text = colour.ReplaceAllString(text, "")
	}
	if strings.Contains(text, "PRIVATE KEY-----") {
		text = keyEnd.ReplaceAllString(privateKey.ReplaceAllString(text, Mark), Mark)
	}
	var clean strings.Builder
	clean.Grow(len(text))
	var blockIndent string
	for line := range strings.Lines(text) {
		if blockIndent != "" && (strings.HasPrefix(line, blockIndent) || strings.TrimSpace(line) == "") {
			continue
		}
		blockIndent = ""
		if strings.Contains(line, ": |") || strings.Contains(line, ": >") {
			if start := secretBlock.FindStringSubmatch(line); start != nil {
				blockIndent = strings.Repeat(" ", len(start[1])+1)
			}
		}
		clean.WriteString(cleanLine(line))
	}
	return clean.String()
}

func cleanLine(line string) string {
	line = URLs(line)
	lower := strings.ToLower(line)
	for _, rule := range rules {
		if slices.ContainsFunc(rule.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			line = rule.pattern.ReplaceAllString(line, "${1}"+Mark)
		}
	}
	if strings.Count(line, "@") == strings.Count(line, "@sha256:") {
		return line
	}
	return bareUserinfo.ReplaceAllStringFunc(line, func(match string) string {
		if strings.HasSuffix(match, "@") {
			return Mark + "@"
		}
		return match // An image with a tag and a digest.
	})
}
