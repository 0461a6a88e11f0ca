package stack

import (
	"regexp"
	"slices"

	"stackbuild/internal/abi"
)

// These match the options of a site that need care in its partitions.
var (
	sbatchAccount   = regexp.MustCompile(`^(--account\b|-A)`)
	sbatchPartition = regexp.MustCompile(`^(--partition\b|-p)`)
	sbatchGPUs      = regexp.MustCompile(`^(--gpus|-G|--gres[= ]+["']?gpu\b[^,]*$)`)
	qsubAccount     = regexp.MustCompile(`^-[AP]`)
	qsubQueue       = regexp.MustCompile(`^-q`)
	qsubGPUs        = regexp.MustCompile(`^-l\s*ngpus=\d+$`)
	qsubChunkGPUs   = regexp.MustCompile(`:ngpus=\d+`)
)

// withInheritedOptions returns a partition with the scheduler's options that it should have of its site.
// setsSbatch and setsQsub tell whether the partition has such a list of its own.
func withInheritedOptions(partition, site abi.Site, setsSbatch, setsQsub bool) abi.Site {
	if setsSbatch {
		partition.Sbatch = withAccount(partition.Sbatch, site.Sbatch, sbatchAccount)
	} else {
		// The site's own partition would take the jobs of this one.
		partition.Sbatch = withoutOptions(site.Sbatch, sbatchPartition)
		if partition.NoGPUs {
			partition.Sbatch = withoutOptions(partition.Sbatch, sbatchGPUs)
		}
	}

	if setsQsub {
		partition.Qsub = withAccount(partition.Qsub, site.Qsub, qsubAccount)
		return partition
	}
	partition.Qsub = withoutOptions(site.Qsub, qsubQueue)
	if partition.NoGPUs {
		partition.Qsub = withoutOptions(partition.Qsub, qsubGPUs)
		for i, option := range partition.Qsub {
			partition.Qsub[i] = qsubChunkGPUs.ReplaceAllString(option, "")
		}
	}
	return partition
}

// withAccount adds the site's account to a partition's own options, unless those name one or are empty on purpose.
func withAccount(own, inherited []string, account *regexp.Regexp) []string {
	if len(own) == 0 || slices.ContainsFunc(own, account.MatchString) {
		return own
	}
	accounts := slices.DeleteFunc(slices.Clone(inherited), func(option string) bool {
		return !account.MatchString(option)
	})
	return append(accounts, own...)
}

func withoutOptions(options []string, pattern *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Clone(options), pattern.MatchString)
}
