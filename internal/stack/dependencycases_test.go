package stack

var workspaceFiles = map[string]string{
	"pyproject.toml": projectNamed("app", `requires-python = ">=3.10"
dependencies = ["torch>=2.4", "core[fast]", "tool", "ops", "app[cpu]; python_version < '3.12'"]
[project.optional-dependencies]
cpu = ["torchvision"]
Plot_Ting = ["matplotlib", "app[cpu]"]
[dependency-groups]
test = ["pytest"]
dev = [{ include-group = "test" }, "ruff"]
[tool.uv]
constraint-dependencies = ["torch<2.8"]
override-dependencies = ["numpy==2.1.0"]
exclude-dependencies = ["triton"]
build-constraint-dependencies = ["setuptools<80"]
exclude-newer = 2025-01-02T03:04:05Z
prerelease = "allow"
[tool.uv.extra-build-dependencies]
Flash_Attn = [{ requirement = "torch", match-runtime = true }, "ninja"]
[tool.uv.workspace]
members = ["libs/*"]
[tool.uv.sources]
core = { workspace = true }
base = { workspace = true }
tool = { path = "vendor/tool" }
ops = { git = "https://git.example.org/ops.git", tag = "v1", subdirectory = "python" }
torch = [
  { index = "mac", marker = "sys_platform == 'darwin'" },
  { index = "cpu", marker = "sys_platform == 'linux'" },
]
torchvision = [{ index = "cpu", extra = "cpu" }]
[[tool.uv.index]]
name = "mac"
url = "https://mac.example.org/simple"
explicit = true
[[tool.uv.index]]
name = "cpu"
url = "https://cpu.example.org/simple"
explicit = true
[[tool.uv.index]]
url = "https://team.example.org/simple"
`+buildSystem),
	".python-version": "3.11\n",
	"libs/core/pyproject.toml": projectNamed("core",
		"dependencies = [\"base\"]\noptional-dependencies = { fast = [\"numba\"], slow = [\"sympy\"] }\n"+buildSystem),
	"libs/base/pyproject.toml":   projectNamed("base", "dependencies = [\"six\"]\n[tool.uv]\npackage = false"),
	"libs/unused/pyproject.toml": projectNamed("unused", `dependencies = ["scipy"]`),
	"vendor/tool/setup.py":       "",
}

var condaEnvironment = `name: x
channels: [bioconda, conda-forge]
dependencies:
  - python=3.10
  - pytorch::pytorch=2.5
  - pytorch::pytorch-cuda=12.4
  - torchvision 0.20.1
  - pytorch_geometric
  - gcc_linux-64=12
  - numpy=1.24
  - PyYAML >= 6
  - pandas >=2, <3
  - openmpi=4.1
  - libblas=*=*mkl
  - sel(win): pywin32
  - bioconda::hmmer
  - pip
  - pip:
      - numpy==1.26.4
      - -r more.txt
variables:
  COST: $5
`

// dependencyCases give a stack's body and files, and lines of [flatForm] and parts of remarks that must result.
var dependencyCases = map[string]struct {
	body          string
	files         map[string]string
	want, remarks []string
}{
	"pip's options": {
		body: `requirements = "r.txt"`,
		files: map[string]string{
			"r.txt": "-i https://old.example.org/simple\n--index-url=https://a.example.org/simple\n" +
				"--extra-index-url https://z.example.org/simple --extra-index-url 'https://b.example.org/simple'\n" +
				"-f links\n--pre\n--only-binary :all:\n--no-binary PyYAML\n" +
				"--prefer-binary\n--trusted-host a.example.org\n" +
				"-c sub/c.txt\nsix (>=1.1)\ntorch>=2\ntorch<3; sys_platform == 'linux'\ntorch<1; os_name == 'nt'\n" +
				"tqdm --index-url https://c.example.org\n",
			"sub/c.txt":   "torch!=2.3.0\n",
			"links/a.txt": "",
		},
		want: []string{
			"axes: framework~torch>=2,<3,!=2.3.0 mpi~none horovod~none",
			"packages: six>=1.1 | torch>=2 | torch<3; sys_platform == 'linux' | torch<1; os_name == 'nt' | tqdm",
			"constraints: torch!=2.3.0",
			"indexes: default(default) extra-1(extra) extra-2(extra) links-1(find-links)",
			"policy: {true false [:all:] [pyyaml] }",
		},
		remarks: []string{"--prefer-binary has no effect", "--trusted-host", "--index-url has no effect"},
	},
	"URLs and paths": {
		body: `requirements = "reqs/r.txt"`,
		files: map[string]string{
			"reqs/r.txt": "git+https://git.example.org/a.git\n" +
				"-e git+ssh://git@git.example.org/b.git@v1#egg=B_b[x]&subdirectory=py\n" +
				"c@git+https://me:pw@git.example.org/c@main#egg=c ; python_version > '3'\n" +
				"https://example.org/d-1.0-py3-none-any.whl#sha256=" + hashOf("d") + "\n" +
				"my wheels/e-1.0-py3-none-any.whl[y]\n./f-1.0.tar.gz\n-e .[train]\nlibs/g\n" +
				"./absent-1.0-py3-none-any.whl ; sys_platform == 'win32'\n",
			"my wheels/e-1.0-py3-none-any.whl": "e",
			"f-1.0.tar.gz":                     "f",
			"setup.py":                         "",
			"libs/g/pyproject.toml":            projectNamed("G", "dependencies = ['torch']"),
		},
		want: []string{
			"axes: framework~ mpi~none horovod~none",
			"packages: git+https://git.example.org/a.git" +
				" | b-b[x] @ git+ssh://git@git.example.org/b.git@v1#subdirectory=py" +
				" | c @ git+https://git.example.org/c@main ; python_version > '3'" +
				" | d @ https://example.org/d-1.0-py3-none-any.whl#sha256=" + hashOf("d") +
				" | e[y] @ ./my wheels/e-1.0-py3-none-any.whl#sha256=" + hashOf("e") +
				" | ./f-1.0.tar.gz#sha256=" + hashOf("f"),
			"local: .[train] | g @ ./libs/g",
		},
	},
	"no index": {
		body: `requirements = "r.txt"`,
		files: map[string]string{
			"r.txt":                          "--no-index\n-i https://a.example.org\n-f w\nmy-lib",
			"w/my_lib-1.0-py3-none-any.whl":  "",
			"w/other-thing-2.0.tar.gz":       "",
			"w/readme-2-is-no-package.notes": "",
		},
		want:    []string{"indexes: links-1(find-links)my-lib+other-thing"},
		remarks: []string{"--no-index holds only for"},
	},
	"a stack of 0.1.0 keeps its defaults": {
		body: "framework = \"torch\"\npackages = [\"six@1.16\", \"mpi4py\"]",
		want: []string{"axes: framework=torch", "packages: six==1.16 | mpi4py"},
	},
	"horovod sets its axis": {
		body: `packages = ["horovod[pytorch]==0.28.1", "pytorch", "tensorflow[and-cuda]"]`,
		want: []string{
			"axes: framework~tensorflow[and-cuda] mpi~ horovod~0.28.1",
			"packages: pytorch | tensorflow[and-cuda]",
		},
	},
	"horovod narrows its axis": {
		body: "framework = \"torch\"\nhorovod = \">=0.27\"\npackages = [\"horovod<0.28\"]",
		want: []string{"axes: framework=torch horovod=>=0.27,<0.28", "packages: "},
	},
	"horovod alone": {body: `packages = ["horovod"]`, want: []string{"axes: framework~ mpi~ horovod~"}},
	"mpi4py leaves mpi open": {
		body: `packages = ["mpi4py", "horovod; os_name == 'nt'"]`,
		want: []string{"axes: framework~ mpi~ horovod~none"},
	},
	"a framework's wheel": {
		body: "python = \"3.11\"\n" + `packages = [
			"https://example.org/torch-2.7.1%2Bcpu-cp310-cp310-linux_x86_64.whl ; python_version == '3.10'",
			"https://example.org/torch-2.7.1%2Bcpu-cp311-cp311-linux_x86_64.whl ; python_version == '3.11'",
		]`,
		want:    []string{"axes: framework~torch-wheel mpi~none python=3.11 horovod~none"},
		remarks: []string{"the framework is torch-2.7.1+cpu-cp311"},
	},
	"a workspace": {
		body:  "project \".\" {\nextras = [\"plot-ting\"]\ngroups = [\"dev\"]\n}",
		files: workspaceFiles,
		want: []string{
			"axes: framework~torch>=2.4,<2.8 mpi~none python~3.11 horovod~none",
			"packages: torch>=2.4 | six | numba | ops @ git+https://git.example.org/ops.git@v1#subdirectory=python" +
				" | torchvision; python_version < '3.12' | matplotlib | torchvision | pytest | ruff",
			"local: core[fast] @ ./libs/core | tool @ ./vendor/tool | app[plot-ting] @ .",
			"constraints: torch<2.8",
			`overrides: numpy==2.1.0 | triton; sys_platform == "never"`,
			"indexes: cpu()torch+torchvision extra-1(extra)",
			"policy: {true true [] [] 2025-01-02T03:04:05Z}",
			"build: [setuptools<80] map[flash-attn:[ninja torch]]",
		},
	},
	"a member of a workspace": {
		body:  "framework = \"mxnet\"\nproject \"libs/core\" {}",
		files: workspaceFiles,
		want: []string{
			"axes: framework=mxnet mpi~none python~3.11 horovod~none",
			"packages: six", "local: core @ ./libs/core", "constraints: torch<2.8",
		},
	},
	"a pyproject.toml as requirements": {
		body:  `requirements = "pyproject.toml"`,
		files: workspaceFiles,
		want:  []string{"local: core[fast] @ ./libs/core | tool @ ./vendor/tool"},
	},
	"a virtual root": {
		body: `project "." {}`,
		files: map[string]string{
			"pyproject.toml":   "[tool.uv.workspace]\nmembers = ['*']\nexclude = ['c']\n",
			"uv.toml":          "index-url = 'https://a.example.org'\nindex-strategy = 'unsafe-best-match'\n",
			"a/pyproject.toml": projectNamed("a", "dependencies = ['six']\n"+buildSystem),
			"b/pyproject.toml": projectNamed("b", "dependencies = ['idna']"),
			"c/pyproject.toml": projectNamed("c", "dependencies = ['tqdm']\n"+buildSystem),
		},
		want: []string{
			"packages: six | idna", "local: a @ ./a", "indexes: default(default)", "policy: {false false [] [] }",
		},
	},
	"an application of uv's is not installed": {
		body:    `project "." {}`,
		files:   map[string]string{"pyproject.toml": projectNamed("a", "dependencies = ['six']"), "uv.lock": ""},
		want:    []string{"packages: six", "local: "},
		remarks: []string{"own code is not installed"},
	},
	"setup.py, which a requirement names too": {
		body: "requirements = \"r.txt\"\nproject \".\" { extras = [\"any\"] }",
		files: map[string]string{
			"pyproject.toml": "[tool.black]\n", "setup.py": "",
			"r.txt": "-e .[more]\n./b", "b/setup.cfg": "[metadata]\n",
		},
		want: []string{"local: ./b | .[any,more]"},
	},
	"Poetry": {
		body:    `project "." {}`,
		files:   map[string]string{"pyproject.toml": "[tool.poetry.dependencies]\nsix = '^1'\n", "poetry.lock": ""},
		want:    []string{"packages: ", "local: ."},
		remarks: []string{"poetry.lock is not read"},
	},
	"an application of Poetry's is not installed": {
		body: `project "." {}`,
		files: map[string]string{"pyproject.toml": projectNamed("a", "dependencies = ['six']\n"+buildSystem+
			"[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = 'cpu'")},
		want:    []string{"packages: six", "local: "},
		remarks: []string{"own code is not installed", "tool.poetry.source are not read"},
	},
	"members at any depth": {
		body: `project "." {}`,
		files: map[string]string{
			"pyproject.toml":               "[tool.uv.workspace]\nmembers = ['libs/**']\nexclude = ['**/old']\n",
			"libs/a/pyproject.toml":        projectNamed("a", "dependencies = ['six']"),
			"libs/more/b/pyproject.toml":   projectNamed("b", "dependencies = ['idna']"),
			"libs/more/old/pyproject.toml": projectNamed("c", "dependencies = ['tqdm']"),
		},
		want: []string{"packages: six | idna"},
	},
	"a version with no operator": {
		body:    `requirements = "r.txt"`,
		files:   map[string]string{"r.txt": "torch=1.8.1; python_version >= '3'"},
		want:    []string{"packages: torch==1.8.1; python_version >= '3'"},
		remarks: []string{"pip would reject this line, which is read as torch==1.8.1"},
	},
	"conda's ranges, channels and variables": {
		body: `requirements = "e.yml"`,
		files: map[string]string{"e.yml": "dependencies:\n- python>=3.8.*\n- pytorch=1.13,>=1.13.1\n- numpy<2.*\n" +
			"- conda-forge/linux-64::ffmpeg\nvariables: {HF_TOKEN: x}"},
		want: []string{
			"axes: framework~torch==1.13.*,>=1.13.1 mpi~none python~>=3.8 horovod~none",
			"packages: torch==1.13.*,>=1.13.1 | numpy<2", "conda: ffmpeg numpy<2.*",
		},
		remarks: []string{"HF_TOKEN is left out"},
	},
	"a pin takes projects": {
		body:  "from = \"oci:image:tag\"\nproject \".\" {}",
		files: map[string]string{"pyproject.toml": projectNamed("a", "dependencies = ['torch', 'horovod']")},
		want:  []string{"axes: ", "packages: torch", "local: a @ ."},
	},
	"a pylock.toml": {
		body: `requirements = "pylock.gpu.toml"`,
		files: map[string]string{"lib/setup.py": "", "pylock.gpu.toml": `lock-version = "1.0"
requires-python = "==3.12.*"
default-groups = ["main"]
packages = [
  { name = "a", version = "1", marker = "'main' in dependency_groups and python_version > '3'" },
  { name = "b", version = "1", marker = "'gpu' in extras" },
  { name = "c", vcs = { type = "git", url = "https://git.example.org/c", commit-id = "` + someCommit + `" } },
  { name = "d", directory = { path = "lib" } },
  { name = "e", version = "1", wheels = [{ url = "https://example.org/e-1-py3-none-any.whl" }] },
  { name = "torch", version = "2.7.1+cpu", index = "https://cpu.example.org/simple" },
]
[tool.x]`},
		want: []string{
			"axes: framework~torch==2.7.1+cpu mpi~none python~3.12 horovod~none",
			"packages: a==1; python_version > '3' | c @ git+https://git.example.org/c@" + someCommit +
				" | e @ https://example.org/e-1-py3-none-any.whl | torch==2.7.1+cpu",
			"local: d @ ./lib", "indexes: locked-1()torch",
		},
	},
	"a pylock.toml for one Python": {
		body: `requirements = "pylock.toml"`,
		files: map[string]string{"pylock.toml": `lock-version = "1.0"
requires-python = ">=3.9"
packages = [
  { name = "a", version = "1", wheels = [{ url = "https://example.org/a-1-cp39-cp39-manylinux2014_x86_64.whl" }] },
  { name = "b", version = "1", wheels = [{ url = "https://example.org/b-1-cp37-abi3-manylinux2014_x86_64.whl" }] },
  { name = "c", version = "1", wheels = [{ url = "https://example.org/c-1-py3-none-any.whl" }] },
]`},
		want: []string{"axes: framework~ mpi~none python~3.9 horovod~none"},
	},
	"a conda environment": {
		body:  `requirements = "environment.yml"`,
		files: map[string]string{"environment.yml": condaEnvironment, "more.txt": "mpi4py"},
		want: []string{
			"axes: framework~torch==2.5.* mpi~openmpi==4.1 python~3.10 horovod~none",
			"packages: torch==2.5.* | torchvision==0.20.1 | torch-geometric | pyyaml>=6 | numpy==1.26.4 | mpi4py",
			"conda: libblas=*=*mkl pandas>=2,<3",
		},
		remarks: []string{
			"pytorch=2.5 (as torch)", "pytorch-cuda", "gcc_linux-64", "hmmer is left out", "conda-forge alone",
		},
	},
	"an exported conda environment": {
		body: `requirements = "env.yaml"`,
		files: map[string]string{"env.yaml": `dependencies:
- _libgcc_mutex=0.1=main
- libffi=3.4.4=h6a678d5_0
- librosa=0.10.1=pyhd8ed1ab_0
- python=3.9.18=h955ad1f_0
- pytorch=2.0.1=py3.9_cuda11.7_cudnn8.5.0_0
- zlib=1.2.13=h5eee18b_0
- pip: [python-graphviz==0.8.4]
prefix: /home/me/env`},
		want: []string{
			"axes: framework~torch==2.0.1 mpi~none python~3.9.18 horovod~none", "conda: librosa=0.10.1",
			"packages: torch==2.0.1 | graphviz==0.8.4",
		},
	},
}
