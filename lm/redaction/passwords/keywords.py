"""Keyword lists that introduce a password or code, and word lists that rule out false positives.

All entries are in the form that `fold_case` returns.
"""

from lm.redaction.unicode import parse_word_list


def _inflect_stems(stems: str, suffixes: str) -> frozenset[str]:
    """Combine each of the space-separated `stems` with each of the comma-separated `suffixes`."""
    return frozenset(stem + suffix for stem in stems.split() for suffix in suffixes.split(","))


# The value after one of these keywords can be any string, including a dictionary word.
PASSWORD_KEYWORDS = parse_word_list(
    """password passwords passwd passphrase pass~phrase passcode pwd pw psw pswd wifi~pass
    wifi~password wifi~key seed~phrase recovery~phrase secret~word кодовое~слово паролем
    паролями 密码 密碼 口令 パスワード 비밀번호 비번 contraseña contrasena senha palavra-passe
    passwort kennwort mot~de~passe mdp wachtwoord hasło haslo şifre şifresi şifrem sifre parola
    kata~sandi mật~khẩu पासवर्ड كلمة~المرور كلمة~السر رمز~عبور پسورد סיסמה הסיסמה รหัสผ่าน"""
) | _inflect_stems("парол", "ь,я,ю,е,и,ей,ям,ях,ьчик")

# A number after one of these keywords is a secret, even if it is short or looks like a year.
PIN_KEYWORDS = parse_word_list(
    """pin pincode pin~code cvv cvv2 cvc cvc2 otp puk 2fa door~code gate~code alarm~code
    security~code verification~code access~code sort~code account~number acct 验证码 驗證碼
    校验码 取件码 提取码 安全码 暗証番号 認証コード 인증번호 ओटीपी पिन"""
) | _inflect_stems("пин пинкод пин-код", ",а,у,ом,е,ы")

# These keywords usually have another meaning, so the value must be adjacent and have the format of
# a code.
AMBIGUOUS_KEYWORDS = (
    parse_word_list(
        """code codes pass key token secret combination combo account apikey wifi wi-fi 密钥
        账号 帐号 卡号 门禁 コード 코드 código codigo clave codice kod kode kodu कोड رمز کد קוד
        вайфай"""
    )
    | _inflect_stems("код токен шифр пасс счет домофон", ",а,у,ом,е,ы,ов")
    | _inflect_stems("ключ", ",а,у,ом,е,и,ей")
)

# Words that can occur between a keyword and its value.
COPULAS = parse_word_list(
    """is was are 's it's its be это будет был теперь такой стал es é è ist lautet est c'est
    adalah là है هي هو"""
)
FILLER_WORDS = parse_word_list("now still just actually literally simply probably просто")
UNSPACED_COPULAS = tuple(parse_word_list("是 为 為 改成 换成 设成 改了 は 는 은 คือ"))
# After a keyword, these start a phrase that names the protected resource: "code for the door", "код
# от домофона".
PREPOSITIONS = parse_word_list(
    "for to of on from at от для из на к с в de del da do du für fürs para"
)

# The token after one of these names a location or an owner: "the password for Home5G".
NAME_PREPOSITIONS = parse_word_list("for in on at from от для в из")

# Before a keyword or a number, these mark the value as not secret.
NON_SECRET_QUALIFIERS = parse_word_list(
    """error status exit return response http zip postal post area country source line lines
    port pr issue ticket version revision rev build primary foreign color colour ошибки ошибка
    ответа строке строка строки порт страны города исходный"""
)

# Words that are common in sentences about a password, and are therefore not treated as its value.
COMMON_WORDS = parse_word_list(
    """a an the this that these those my your his her our their its it i you we they he she me
    us not no yes now still also just too very so really quite pretty only already always never
    again in on at of to for from with by as under inside behind and or but if then when what
    where which who why how here there is was are be been being same different wrong right
    incorrect correct invalid valid bad good fine ok okay weak strong long short easy hard
    simple secure insecure safe secret private public empty blank null none true false undefined
    string text plain new old gone lost unknown set reset sent shown given written broken hidden
    forgotten kept known taken case something nothing anything whatever somewhere all some any
    one more less much way like probably optional mandatory necessary available visible
    important impossible enough fun stupid dumb great usually definitely apparently obviously
    basically totally completely currently likely terrible awful ridiculous please pls thanks
    lol haha hmm idk sorry anyone someone below above default password login username user field
    hash link email phone don't doesn't isn't won't can't i'm it's не нет да и а но или если же
    ли бы то это этот тот такой какой что как где когда кто я ты он она мы вы они мой твой наш
    ваш свой мне тебе нам вам ему ей его ее их у в на от для из к с по за без там тут здесь
    опять снова уже еще тоже теперь сейчас потом завтра сегодня вообще просто очень нужен надо
    есть верный плиз пожалуйста спасибо скинь скажи напомни дай введи смени поменяй кинь пришли
    напиши помню знаю скину скажу дам ок норм ниже выше логин пароль пользователя вайфая el la
    los las un una mi tu muy que incorrecta correcta errada der die das ein nicht falsch zu le
    les pas trop faux o não 和 的"""
)
COMMON_SUFFIXES = tuple(
    parse_word_list(
        """ed ing able ible less sensitive ть ет ит ут ют ешь ишь те ся сь ал ял ил ыл ел ла ли
        ый ий ен ан ем им аю"""
    )
)
