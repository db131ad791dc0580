from rewriting import assert_declines, assert_rewrites, assert_untouched


def test_an_identity_before_an_output_hands_its_name_to_the_producer():
    assert_rewrites(
        "remove-identity",
        "g (float[n] x) => (float[n] y) { a = Identity(x) b = Relu(a) y = Identity(b) }",
        "g (float[n] x) => (float[n] y) { y = Relu(x) }",
    )


def test_an_identity_from_an_input_to_an_output_stays():
    model = "g (float[n] x) => (float[n] y) { y = Identity(x) }"
    assert_declines("remove-identity", model, "'y' is an output")


def test_constants_fold():
    assert_rewrites(
        "fold-constants",
        """g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
            two = Constant<value_float = 2.0>()  a = Mul(w, two)  b = Neg(a)  y = Add(x, b) }""",
        "g (float[2] x) => (float[2] y) <float[2] b = {-2, -4}> { y = Add(x, b) }",
    )


def test_folding_is_bounded():
    model = """g () => (float[100000,100000] y) <int64[2] s = {100000, 100000}> {
        y = ConstantOfShape(s) }"""
    assert_declines("fold-constants", model, "would grow by 40 GB")


def test_an_initializer_that_can_be_overridden_is_no_constant():
    model = "g (float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Neg(w) }"
    assert_untouched("fold-constants", model)


def test_dead_nodes_go_with_their_weights():
    result = assert_rewrites(
        "remove-dead-nodes",
        """g (float[2] x) => (float[2] y) <float w = {1}, float spare = {2}> {
            a = Add(x, w)  b = Neg(a)  y = Relu(x) }""",
        "g (float[2] x) => (float[2] y) { y = Relu(x) }",
    )
    assert not result.graph.initializer
