from twice_audit._history.readable import plain_line


def test_a_question_is_told_in_words_without_langchains_copy_of_the_call():
    said = "Needs approval\n\nTool: refund\nArgs: {'amount': 5}"
    question = {"args": {"amount": 5, "urgent": True}, "description": said}
    assert plain_line(question) == "args: (amount: 5, urgent: yes), description: Needs approval"
