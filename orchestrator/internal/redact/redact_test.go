package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const keyBody = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"

func TestTextTakesOutCredentials(t *testing.T) {
	for text, want := range map[string]string{
		"GET https://ann:hunter2@mirror/a.iso failed":               "GET https://REDACTED@mirror/a.iso failed",
		"https://hunter2@mirror/a.iso":                              "https://REDACTED@mirror/a.iso",
		"https://ann:hun/t@er2@mirror/a.iso":                        "https://REDACTED@mirror/a.iso",
		"https://ann:hun#ter2@mirror/a.iso":                         "https://REDACTED",
		"https://ann:hun'ter2@mirror/a.iso":                         "https://REDACTED@mirror/a.iso",
		`Get "https://s3/a.iso?X-Amz-Signature=hunter2&b=c": EOF`:   `Get "https://s3/a.iso?REDACTED": EOF`,
		`{"url":"https:\/\/ann:hunter2@mirror\/a.iso"}`:             `{"url":"https:\/\/REDACTED@mirror\/a.iso"}`,
		"http://a:b@one,http://c:hunter2@two":                       "http://REDACTED@two",
		"+ export HTTPS_PROXY=ann:hunter2@proxy:3128":               "+ export HTTPS_PROXY=REDACTED@proxy:3128",
		"+ curl -fsu ann:hunter2 http://mirror":                     "+ curl -fsu REDACTED http://mirror",
		"+ curl -H 'Authorization: Basic aHVudGVyMg==' http://m":    "+ curl -H 'Authorization: REDACTED' http://m",
		"+ RKE2_TOKEN=hunter2 rke2 server":                          "+ RKE2_TOKEN=REDACTED rke2 server",
		"+ PASSWORD='hunter 2'":                                     "+ PASSWORD=REDACTED",
		"  password: hunter2\n  user: ann\n":                        "  password: REDACTED\n  user: ann\n",
		`{"secretKey": "hunter2"}`:                                  `{"secretKey": REDACTED}`,
		"kubectl --token hunter2 get nodes":                         "kubectl --token REDACTED get nodes",
		"got eyJhbGciOi.eyJzdWIiOi.c2lnbmF0dXJl back":               "got REDACTED back",
		"a\n" + pem("BEGIN") + keyBody + "\n" + pem("END") + "b":    "a\nREDACTED\nb",
		pem("BEGIN") + keyBody + "\n" + keyBody + "\nno space left": "REDACTED\nno space left",
	} {
		assert.Equal(t, want, Text(text))
		assert.Equal(t, want, Text(want), "a second pass changes nothing")
	}
}

func TestTextKnowsTheUsualWaysToWriteANamedSecret(t *testing.T) {
	for text, want := range map[string]string{
		"  secret: hunter2\n  user: ann\n":                      "  secret: REDACTED\n  user: ann\n",
		"- secretAccessKey: hunter 2\r\n":                       "- secretAccessKey: REDACTED\r\n",
		"  client-key-data: aHVudGVyMg==":                       "  client-key-data: REDACTED",
		`  password = "hunter2"`:                                `  password = REDACTED`,
		"{'password': 'hunter2', 'user': 'ann'}":                "{'password': REDACTED, 'user': 'ann'}",
		"map[password:hunter2 user:ann]":                        "map[password:REDACTED user:ann]",
		"using apiKey: hunter2 for ann":                         "using apiKey: REDACTED for ann",
		`{"auths":{"m":{"auth":"aHVudGVyMg=="}}}`:               `{"auths":{"m":{"auth":REDACTED}}}`,
		"+ DB_PASS=hunter2":                                     "+ DB_PASS=REDACTED",
		"+ PASSWORD=hun,ter&2 login":                            "+ PASSWORD=REDACTED login",
		`+ PASSWORD='hun'\''ter2' login`:                        "+ PASSWORD=REDACTED login",
		`{"password":"hun\"ter2","user":"ann"}`:                 `{"password":REDACTED,"user":"ann"}`,
		`msg="{\"password\":\"hunter2\"}"`:                      `msg="{\"password\":REDACTED}"`,
		"s3 --secret-key hunter2 ls":                            "s3 --secret-key REDACTED ls",
		"rke2 --agent-token  hunter2":                           "rke2 --agent-token  REDACTED",
		"skopeo --src-creds ann:hunter2":                        "skopeo --src-creds REDACTED",
		"\x1b[36mpassword\x1b[0m=hunter2":                       "password=REDACTED",
		"- password: |\n    hunter2\n\n    more\n  user: ann\n": "- password: REDACTED\n  user: ann\n",
		`parse "http://ann:hun ter2@mirror/a.iso": invalid`:     `parse "http://REDACTED@mirror/a.iso": invalid`,
		"https://ann:hun<ter2@mirror/a.iso":                     "https://REDACTED@mirror/a.iso",
		// The last lines of a log can begin in the middle of a key.
		"lines:\n" + keyBody + "\nAb==\n" + pem("END") + "b": "lines:\nREDACTED\nb",
	} {
		assert.Equal(t, want, Text(text))
		assert.Equal(t, want, Text(want), "a second pass changes nothing")
	}
}

func pem(edge string) string { return "-----" + edge + " RSA PRIVATE KEY-----\n" }

func TestTextLeavesWhatExplainsAFailure(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, text := range []string{
		"pull docker.io/rancher/shell:v0.3" + digest + ": not found",
		"http://repo:8080/v2/rancher/shell:v0.3" + digest,
		"http://[fd00::1]:8080/harvester-iso/bundle/metadata.yaml.",
		"Unit getty@tty1.service failed\r\n\tat 10:31:07\n",
		`secrets "tls-rancher" not found`,
		"http://repo:8080: refused, as was getty@tty1",
		"could not read the secret: connection refused",
		"login --password-stdin --user-agent x; bypass=true; 3 pass: 0 fail",
		"\xff\xfe is not UTF-8",
	} {
		assert.Equal(t, text, Text(text))
	}
}
