Classes = list


def classes_in_hand(*a):
    return None


def doubt_about(*a):
    return None
