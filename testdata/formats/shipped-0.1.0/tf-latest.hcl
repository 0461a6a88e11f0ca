stack "tf-latest" {
  framework = "tensorflow-cpu==2.22.0"
  python    = "3.12"

  test "collectives" { script = "tests/tf_collectives.py" }
  test "keras" { script = "tests/keras3_fit.py" }
}
