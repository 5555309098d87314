package rounds

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata/stories")

// TestStories plays each file in testdata/stories. A line that begins with > is
// a command, and the lines after it are the transcript that it must give.
//
//	group NAME... need T combiners NAME... runs LABEL...
//	show LABEL VERB...        transcribe these effects of this run (see describe)
//	when NAME VERB LABEL: CMD do CMD once, just before that effect
//	run DURATION              let time pass
//	boot NAME...              crash NAME...
//	cut NAME NAME             partition NAME...  (with no name, mend every link)
//	slow NAME DURATION        its shares take so long to make
//	withhold NAME LABEL       approve NAME
//	forget NAME LABEL         lose a stored outcome, as in a power cut
//	status NAME LABEL         finished
func TestStories(t *testing.T) {
	paths, _ := filepath.Glob("testdata/stories/*.txt")
	if len(paths) == 0 {
		t.Fatal("no stories")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &story{t: t, shown: map[string][]string{}}
			for line := range strings.Lines(string(want)) {
				if strings.ContainsAny(line[:1], ">#\n") {
					s.out.WriteString(line)
				}
				if line[0] == '>' {
					s.do(strings.Fields(line[1:]))
				}
			}
			if s.err != nil {
				t.Error(s.err)
			}
			if *update {
				if err := os.WriteFile(path, []byte(s.out.String()), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if s.out.String() != string(want) {
				t.Errorf("the transcript is now:\n%s", &s.out)
			}
		})
	}
}

type story struct {
	*world
	t        *testing.T
	out      strings.Builder
	shown    map[string][]string
	triggers [][]string
}

func (s *story) printf(format string, args ...any) {
	fmt.Fprintf(&s.out, "%6.2fs %s\n", s.now.Seconds(), fmt.Sprintf(format, args...))
}

func (s *story) observe(n *node, effect Effect) {
	text := describe(effect)
	words := strings.Fields(strings.ReplaceAll(text, ":", ""))
	for i, when := range s.triggers {
		if slices.Equal(when[:3], []string{n.name, words[0], words[1] + ":"}) {
			s.triggers = slices.Delete(s.triggers, i, i+1)
			s.printf("(%s)", strings.Join(when[3:], " "))
			s.do(when[3:])
			break
		}
	}
	if n.engine != nil && slices.Contains(s.shown[words[1]], words[0]) {
		s.printf("%s: %s", n.name, text)
	}
}

func (s *story) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func (s *story) named(names []string) (nodes []*node) {
	for _, name := range names {
		nodes = append(nodes, s.node(name))
	}
	return nodes
}

func (s *story) do(command []string) {
	switch args := command[1:]; command[0] {
	case "group":
		need, combiners, runs := slices.Index(args, "need"), slices.Index(args, "combiners"), slices.Index(args, "runs")
		t, _ := strconv.Atoi(args[need+1])
		s.world = newWorld(1, args[:need], args[combiners+1:runs], t, args[runs+1:]...)
		s.watch = s.observe
		s.after(0, s.bootAll)
	case "show":
		s.shown[args[0]] = args[1:]
	case "when":
		s.triggers = append(s.triggers, args)
	case "run":
		s.run(s.duration(args[0]), nil)
	case "boot":
		for _, n := range s.named(args) {
			n.boot()
		}
	case "crash":
		for _, n := range s.named(args) {
			n.crash()
		}
	case "cut":
		s.setLink(s.node(args[0]), s.node(args[1]), true)
	case "partition":
		s.partition(s.named(args))
	case "slow":
		s.node(args[0]).slowness = s.duration(args[1])
	case "withhold":
		s.node(args[0]).unapproved = map[string]bool{args[1]: true}
	case "approve":
		s.node(args[0]).unapproved = nil
		s.node(args[0]).proceed()
	case "forget":
		delete(s.node(args[0]).disk.outcomes, args[1])
	case "status":
		status, _ := s.node(args[0]).engine.Status(args[1])
		s.printf("%s awaits %s, idle for %v", args[0], strings.Join(status.Awaited, " "), s.clock().Sub(status.Moved).Round(time.Second))
	case "finished":
		done := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !n.disk.finished })
		s.printf("finished: %v", namesOf(done))
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}
