"""Classify a table of numbers, compare with classical models, and save the result."""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from qperceptron import QPClassifier, load
from qperceptron.learn import baseline_accuracies

X_train, X_test, y_train, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
QPClassifier(random_state=0).fit(X_train, y_train).save("wine.model")
score = load("wine.model").score(X_test, y_test)
print(
    {"quantum perceptron": score}
    | baseline_accuracies(X_train, y_train, X_test, y_test, "features", svm=True)
)
