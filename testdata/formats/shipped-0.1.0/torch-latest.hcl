stack "torch-latest" {
  framework = "torch==2.16.0"
  python    = "3.12"

  test "collectives" { script = "tests/torch_collectives.py" }
}
