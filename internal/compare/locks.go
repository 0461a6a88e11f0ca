package compare

import (
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/lock"
)

// Cells says how the cells of two locks were paired. Paired cells go by their names in B.
type Cells struct {
	Compared []string `json:"compared"`
	Added    []string `json:"added"`
	Removed  []string `json:"removed"`
}

const beyondLocks = "not compared, since a lock does not hold them: the stack's cxx11_abi and GPU architectures, Horovod's CPU flags, " +
	"and OpenMP runtimes inside wheels; compare the images for those"

// Locks compares the cells that have the same name, or the only one of each.
// A change that several cells share is listed once.
func Locks(a, b lock.Lock) Diff {
	a, b = buildable(a), buildable(b)
	names := slices.Sorted(maps.Keys(b))
	if len(a) == 1 && len(b) == 1 {
		a = lock.Lock{names[0]: slices.Collect(maps.Values(a))[0]}
	}
	diff := Diff{Packages: []PackageChange{}, ABI: []ABIChange{}, Notes: []string{}, Cells: &Cells{[]string{}, []string{}, []string{}}}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if b[name] == nil {
			diff.Cells.Removed = append(diff.Cells.Removed, name)
		}
	}
	merged := merger{&diff, map[placedMove]int{}, map[Judgement]int{}}
	for _, name := range names {
		if a[name] == nil {
			diff.Cells.Added = append(diff.Cells.Added, name)
			continue
		}
		diff.Cells.Compared = append(diff.Cells.Compared, name)
		merged.add(name, Images(Contents{Manifest: predict(a[name]), Lock: a[name]}, Contents{Manifest: predict(b[name]), Lock: b[name]}))
	}
	slices.SortFunc(diff.Packages, byPackage)
	diff.Verdict = diff.worstEffect()
	diff.Notes = append(diff.Notes, beyondLocks)
	return diff
}

// buildable leaves out refused cells, of which a lock keeps only the inputs that led to the refusal.
func buildable(l lock.Lock) lock.Lock {
	l = maps.Clone(l)
	maps.DeleteFunc(l, func(_ string, cell lock.Cell) bool {
		return cell[lock.FromInput].Image == nil && (len(cell[lock.RuntimeInput].Files) == 0 || len(cell[lock.WheelsInput].Files) == 0) ||
			slices.ContainsFunc(slices.Collect(maps.Values(cell)), func(input lock.Input) bool { return input.Unavailable != "" })
	})
	return l
}

type placedMove struct {
	Move
	places string
}

// A merger knows where in a diff each change already is.
type merger struct {
	diff     *Diff
	packages map[placedMove]int
	abi      map[Judgement]int
}

func (m merger) add(cell string, diff Diff) {
	for _, change := range diff.Packages {
		key := placedMove{change.Move, strings.Join(change.Places, " ")}
		if _, seen := m.packages[key]; !seen {
			m.packages[key], m.diff.Packages = len(m.diff.Packages), append(m.diff.Packages, change)
		}
		shared := &m.diff.Packages[m.packages[key]]
		shared.Cells = append(shared.Cells, cell)
	}
	for _, change := range diff.ABI {
		if _, seen := m.abi[change.Judgement]; !seen {
			m.abi[change.Judgement], m.diff.ABI = len(m.diff.ABI), append(m.diff.ABI, change)
		}
		shared := &m.diff.ABI[m.abi[change.Judgement]]
		shared.Cells = append(shared.Cells, cell)
	}
}
