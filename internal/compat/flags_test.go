//go:build compat && integration

package compat

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// hiddenVerbs are those that a program does not list when asked. Jobs of running plans call them.
var hiddenVerbs = map[string][]string{"upgrade-manager": {" multus-skip"}}

// valueTypes tells a flag's type by the first sample that it takes, since help shows a
// placeholder in its place. No type takes the sample of an earlier one.
var valueTypes = []struct{ name, sample string }{
	{"text", `a"b`},
	{"comma-separated list", "a,b"},
	{"KEY=VALUE", "a=b"},
	{"duration", "90s"},
	{"size", "20MiB"},
	{"fraction", "1.5"},
	{"integer", "-7"},
	{"natural number", "7"},
}

func TestVerbsAndFlags(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"isotool", "upgrade-manager"} {
		t.Run(program, func(t *testing.T) {
			compareFacts(t, func(t *testing.T, v version) facts {
				s := newSession(t, v, program, t.TempDir())
				for _, verb := range append(s.verbs(""), hiddenVerbs[program]...) {
					s.recordFlags(verb)
				}
				return s.seen
			})
		})
	}
}

func (s *session) recordFlags(verb string) {
	name := filepath.Base(s.program) + verb
	s.seen[name] = anyValue
	for _, f := range parseFlags(string(s.succeed(verb + " --help"))) {
		fact := name + " " + f.name
		s.seen[fact] = anyValue
		// A default under the user's home depends on the machine, so help need not spell it out.
		if !strings.HasPrefix(f.fallback, s.dir) {
			s.seen[fact+" default"] = f.fallback
		}
		if f.shorthand != "" {
			s.seen[fact+" shorthand"] = f.shorthand
		}
		if f.inherited {
			continue
		}
		valueType, choices := s.valueType(verb, f)
		// Adding up is a fact of its own, so a flag may become a list but not cease to be one.
		valueType, addsUp := strings.CutPrefix(valueType, "repeatable ")
		if addsUp {
			s.seen[fact+" adds up"] = anyValue
		}
		s.seen[fact+" type"] = valueType
		for _, choice := range choices {
			s.seen[fact+"="+choice] = anyValue
		}
	}
}

// valueType finds out what a flag takes. For a choice of words it also returns those.
func (s *session) valueType(verb string, f flag) (valueType string, choices []string) {
	refuses := func(value string) bool { return s.command(verb+" "+f.name+"="+value+" --help").Run() != nil }
	if !f.takesValue {
		return "switch", nil
	}
	if !refuses(valueTypes[0].sample) {
		// A shell is offered a flag for a second time only if the flag collects its values.
		offered := func(offer string) bool { return strings.HasPrefix(offer, f.name+"\t") }
		if slices.ContainsFunc(s.complete(verb+" "+f.name+"=a", f.name), offered) {
			return "repeatable text", nil
		}
		return "text", nil
	}
	if choices = slices.DeleteFunc(s.complete(verb+" "+f.name, ""), refuses); len(choices) > 0 {
		return "choice", choices
	}
	for _, candidate := range valueTypes[1:] {
		if !refuses(candidate.sample) {
			return candidate.name, nil
		}
	}
	choices = slices.DeleteFunc(strings.Fields(f.usage), refuses)
	assert.NotEmpty(s.t, choices, "%s %s takes no word of its help and no sample; add one to valueTypes", verb, f.name)
	return "choice", choices
}
